"""What a reader does with the status page, and how it looks to them."""
import json
import pathlib

LOW_CONTRAST = pathlib.Path(__file__).with_name("low_contrast.js").read_text()


class StatusPage:
    """The status page that is open in a Tab."""

    def __init__(self, tab):
        self.tab = tab
        self.texts, self.evaluate = tab.texts, tab.evaluate

    def outcome(self, promise):
        result = self.tab.call("Runtime.evaluate", expression=promise, awaitPromise=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def refresh(self):
        """Loads the stats now, rather than in a second, and waits until they are shown."""
        self.outcome("refresh()")

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def fresh(self, selector):
        self.refresh()
        return self.text(selector)

    def first_lines(self, selector):
        return [text.split("\n")[0] for text in self.texts(selector)]

    @staticmethod
    def find(selector, text=""):
        """Returns an expression for the first element that matches and holds the text."""
        return (f"[...document.querySelectorAll({json.dumps(selector)})]"
                f".find(it => it.textContent.includes({json.dumps(text)}))")

    def box(self, selector, text=""):
        return self.evaluate(f"{self.find(selector, text)}.getClientRects()[0].toJSON()")

    def is_in_view(self, selector, text=""):
        """Whether the element's start is in the window, and nothing covers it."""
        box = self.box(selector, text)
        return self.evaluate(f"{self.find(selector, text)}.contains("
                             f"document.elementFromPoint({box['x'] + 9}, {box['y'] + 9}))")

    def click(self, selector, text=""):
        self.evaluate(f"{self.find(selector, text)}.scrollIntoView({{block: 'center'}})")
        box = self.box(selector, text)
        for kind in ["mousePressed", "mouseReleased"]:
            self.tab.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1,
                          x=box["x"] + box["width"] / 2, y=box["y"] + box["height"] / 2)

    def choose(self, selector, option):
        self.evaluate(f"""{{const menu = {self.find(selector)};
                            menu.value = {json.dumps(option)};
                            menu.dispatchEvent(new Event("change"))}}""")

    def filter(self, text):
        self.evaluate(f"{self.find('#filter')}.select(); {self.find('#filter')}.focus()")
        self.tab.call("Input.insertText", text=text)

    def set_scheme(self, scheme):
        self.tab.call("Emulation.setEmulatedMedia",
                      features=[{"name": "prefers-color-scheme", "value": scheme}])

    def low_contrast(self):
        """Returns the texts that are below WCAG's level AA, in either scheme."""
        found = []
        for scheme in ["dark", "light"]:
            self.set_scheme(scheme)
            found += [f"{scheme}: {text}" for text in self.evaluate(LOW_CONTRAST)]
        return found
