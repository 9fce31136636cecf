#include "crawler/html.h"

#include <ctype.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/scan.h"

#define USUAL_PIECE ((size_t)1 << 20)
#define SMALLEST_PIECE ((size_t)256)
#define LARGEST_PIECE ((size_t)8 << 20) /* for a script, a text or a tag of that length */
#define MAX_OPEN_TAGS ((size_t)16 << 10)
#define HEAP_SIZE ((size_t)48 << 20)

/* These are CPU time. An ordinary page needs about a fifth of TIME_PER_BYTE. */
#define TIME_PER_PIECE (20 * MILLISECOND)
#define TIME_PER_BYTE MICROSECOND
#define TIME_PER_PAGE (20 * SECOND)

struct parser {
    char *heap; /* all of gumbo's memory, which each parse uses from the start */
    size_t heap_used;
    struct slice rest;
    struct text open_tags; /* the start tags of the elements that are open where `rest` starts */
    struct text piece;     /* `open_tags`, and then the start of `rest` */
    size_t parsed_size;    /* the most of `rest` that a parse has got through */
    bool is_partial;
    void (*on_tree)(const GumboNode *root, void *context);
    void *context;
};

/* It is safe to jump out of gumbo, which has no state outside `heap` and does no I/O. */
static sigjmp_buf give_up;

static void on_signal(UNUSED int number)
{
    siglongjmp(give_up, 1);
}

static void *allocate(void *context, size_t size)
{
    struct parser *parser = context;
    if (size > HEAP_SIZE - parser->heap_used)
        siglongjmp(give_up, 1);
    void *memory = parser->heap + parser->heap_used;
    parser->heap_used += roundup(size, alignof(void *));
    return memory;
}

static void deallocate(UNUSED void *context, UNUSED void *memory)
{
}

static bool set_cpu_timer(nanos time)
{
    struct itimerval timer = {.it_value = {time / SECOND, time % SECOND / MICROSECOND}};
    return setitimer(ITIMER_VIRTUAL, &timer, NULL) == 0;
}

/* Bytes that only just parsed in time once may take longer when they are parsed again. */
static nanos time_for_piece(const struct parser *parser)
{
    bool has_parsed = parser->piece.length - parser->open_tags.length <= parser->parsed_size;
    return has_parsed ? TIME_PER_PAGE
                      : TIME_PER_PIECE + TIME_PER_BYTE * (nanos)parser->piece.length;
}

static const GumboNode *run_gumbo(struct parser *parser)
{
    GumboOptions options = kGumboDefaultOptions;
    options.allocator = allocate;
    options.deallocator = deallocate;
    options.userdata = parser;
    options.max_errors = 0;
    parser->heap_used = 0;
    if (sigsetjmp(give_up, true) != 0) {
        set_cpu_timer(0);
        return NULL;
    }
    if (!set_cpu_timer(time_for_piece(parser)))
        return NULL;
    const GumboOutput *output =
        gumbo_parse_with_options(&options, text_string(&parser->piece), parser->piece.length);
    set_cpu_timer(0);
    return output->root;
}

/* A failed assertion prints a line before it aborts, so stderr is closed while gumbo runs. */
static const GumboNode *run_gumbo_quietly(struct parser *parser)
{
    int copy = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return run_gumbo(parser);
    close(STDERR_FILENO);
    const GumboNode *root = run_gumbo(parser);
    dup2(copy, STDERR_FILENO); /* cannot fail, since the number is free and was in use */
    close(copy);
    return root;
}

/* Returns the tree of `piece`, or NULL if gumbo ran out of memory, time or stack, or failed an
 * assertion. The signal calls cannot fail with these arguments. */
static const GumboNode *parse_piece(struct parser *parser)
{
    static const int signals[] = {SIGVTALRM, SIGSEGV, SIGABRT};
    static char signal_stack[1 << 16];
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    struct sigaction old_actions[LENGTH_OF(signals)];
    stack_t old_stack;
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, &old_stack);
    for (size_t i = 0; i < LENGTH_OF(signals); i++)
        sigaction(signals[i], &action, &old_actions[i]);
    const GumboNode *root = run_gumbo_quietly(parser);
    for (size_t i = 0; i < LENGTH_OF(signals); i++)
        sigaction(signals[i], &old_actions[i], NULL);
    sigaltstack(&old_stack, NULL);
    return root;
}

/* Parses up to `size` bytes of what is left of the page. */
static const GumboNode *parse_next(struct parser *parser, size_t size)
{
    text_truncate(&parser->piece, 0);
    text_add(&parser->piece, text_slice(&parser->open_tags));
    text_add(&parser->piece, (struct slice){parser->rest.data, MIN(size, parser->rest.length)});
    const GumboNode *root = parse_piece(parser);
    if (root)
        parser->parsed_size = MAX(parser->parsed_size, size);
    return root;
}

static bool is_element(const GumboNode *node)
{
    return node->type == GUMBO_NODE_ELEMENT || node->type == GUMBO_NODE_TEMPLATE;
}

const GumboNode *html_next_element(const GumboNode *element)
{
    size_t next = 0;
    for (; is_element(element); element = element->parent) {
        const GumboVector *children = &element->v.element.children;
        for (; next < children->length; next++) {
            if (is_element(children->data[next]))
                return children->data[next];
        }
        next = element->index_within_parent + 1;
    }
    return NULL;
}

/* The tag is empty for an element that the page only implies. */
static struct slice start_tag(const GumboNode *element)
{
    const GumboStringPiece *tag = &element->v.element.original_tag;
    return (struct slice){tag->length > 0 ? tag->data : "", tag->length};
}

/* Returns the element whose start tag comes last, or NULL if no tag follows the first byte that the
 * piece took from `rest`. */
static const GumboNode *find_last_tag(const struct parser *parser, const GumboNode *root)
{
    const GumboNode *last = NULL;
    const char *position = parser->piece.data + parser->open_tags.length;
    for (const GumboNode *element = root; element; element = html_next_element(element)) {
        struct slice tag = start_tag(element);
        if (tag.length > 0 && tag.data > position) {
            last = element;
            position = tag.data;
        }
    }
    return last;
}

/* Writes the start tags of the element's ancestors, outermost first, unless they are too long. */
static void write_open_tags(const GumboNode *element, struct text *out)
{
    char tags[MAX_OPEN_TAGS];
    size_t start = sizeof tags;
    for (element = element->parent; is_element(element); element = element->parent) {
        struct slice tag = start_tag(element);
        if (tag.length > start)
            return;
        start -= tag.length;
        memcpy(tags + start, tag.data, tag.length);
    }
    text_add(out, (struct slice){tags + start, sizeof tags - start});
}

/* Hands on the tree of the next `size` bytes, if there is one, and moves past them. */
static void deliver(struct parser *parser, const GumboNode *root, size_t size)
{
    if (root)
        parser->on_tree(root, parser->context);
    parser->is_partial |= !root;
    scan_take(&parser->rest, size);
    parser->parsed_size = 0;
    text_truncate(&parser->open_tags, 0);
}

/* Delivers what comes before the element's start tag, where the next piece then starts. */
static void deliver_up_to(struct parser *parser, const GumboNode *element)
{
    size_t size = start_tag(element).data - parser->piece.data - parser->open_tags.length;
    struct text open_tags = {0};
    write_open_tags(element, &open_tags);
    deliver(parser, parse_next(parser, size), size);
    text_free(&parser->open_tags);
    parser->open_tags = open_tags;
}

/* Delivers one piece of about `size` bytes. Returns the size to try for the next piece. */
static size_t read_piece(struct parser *parser, size_t size)
{
    size = MIN(size, parser->rest.length);
    const GumboNode *root = parse_next(parser, size);
    while (!root && size > SMALLEST_PIECE)
        root = parse_next(parser, size /= 4);

    /* Only a tag that gumbo has seen is certain not to be inside a script, a comment or a value. */
    while (root && size < parser->rest.length) {
        const GumboNode *last = find_last_tag(parser, root);
        if (last) {
            deliver_up_to(parser, last);
            return MIN(2 * size, USUAL_PIECE);
        }
        root = size < LARGEST_PIECE ? parse_next(parser, 2 * size) : NULL;
        if (!root) {
            parser->is_partial = true;
            root = parse_next(parser, size);
            break;
        }
        size *= 2;
    }
    deliver(parser, root, size);
    return MIN(2 * size, USUAL_PIECE);
}

void html_from_xhtml(struct slice xhtml, struct text *html)
{
    for (const char *end; (end = memchr(xhtml.data, '>', xhtml.length));) {
        struct slice part = scan_take(&xhtml, end + 1 - xhtml.data);
        const char *start = memrchr(part.data, '<', part.length);
        text_add(html, part);
        if (!start || end[-1] != '/' || !isalpha((unsigned char)start[1]))
            continue;
        text_add_string(html, "</");
        text_add(html, (struct slice){start + 1, strcspn(start + 1, " \t\r\n/")});
        text_add_string(html, ">");
    }
    text_add(html, xhtml);
}

enum html_status html_parse(struct slice utf8,
                            void (*on_tree)(const GumboNode *root, void *context), void *context)
{
    struct parser parser = {.rest = utf8, .on_tree = on_tree, .context = context};
    parser.heap = mmap(NULL, HEAP_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (parser.heap == MAP_FAILED)
        return HTML_NO_MEMORY;
    nanos deadline = clock_thread() + TIME_PER_PAGE;
    bool has_memory = true;
    for (size_t size = USUAL_PIECE;
         parser.rest.length > 0 && has_memory && clock_thread() < deadline;) {
        size = read_piece(&parser, size);
        has_memory = !parser.piece.failed && !parser.open_tags.failed;
    }
    munmap(parser.heap, HEAP_SIZE);
    text_free(&parser.piece);
    text_free(&parser.open_tags);
    if (!has_memory)
        return HTML_NO_MEMORY;
    return parser.is_partial || parser.rest.length > 0 ? HTML_PARTIAL : HTML_WHOLE;
}
