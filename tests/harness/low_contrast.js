// Lists each visible text whose contrast, by the formula of WCAG 2, is under 4.5.
(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});

  /** The luminance of colours painted over each other, each with an opacity. */
  function luminance(layers) {
    for (const [colour, opacity] of [["white", 1], ...layers]) {
      Object.assign(canvas, {fillStyle: colour, globalAlpha: opacity});
      canvas.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map(byte => byte / 255)
      .map(part => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  }

  function contrast(element, pseudo) {
    const styles = pseudo ? [getComputedStyle(element, pseudo)] : [];
    for (let it = element; it; it = it.parentElement) styles.unshift(getComputedStyle(it));
    let opacity = 1;
    const behind = styles.map(style => [style.backgroundColor, opacity *= style.opacity]);
    const pair = [behind, [...behind, [styles.at(-1).color, opacity]]].map(luminance);
    return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
  }

  const texts = [...document.body.querySelectorAll(":not(svg *)")]
    .filter(element => element.checkVisibility()).flatMap(element => [
      [element, null, [...element.childNodes].map(node => node.data ?? "").join("").trim()],
      [element, null, element.matches("select") && element.value],
      [element, "::placeholder", element.placeholder],
      [element, "::before", /^"./.test(getComputedStyle(element, "::before").content.slice(0, -1))],
    ]).filter(([, , text]) => text);
  if (texts.length === 0) throw new Error("the page has no text");
  return texts.map(([element, pseudo, text]) => [contrast(element, pseudo), text])
    .filter(([ratio]) => ratio < 4.5).map(([ratio, text]) => `${ratio.toFixed(2)} for ${text}`);
})()
