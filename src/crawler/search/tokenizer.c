#include "crawler/search/tokenizer.h"

#include <unicode/unorm2.h>
#include <unicode/uscript.h>
#include <unicode/ustring.h>

#include "base/hash.h"
#include "crawler/search/unicode.h"

#define SMALL_DOTLESS_I 0x131
#define COMBINING_DOT_ABOVE 0x307
#define FULL_WIDTH_COMMA 0xff0c
#define FULL_WIDTH_STOP 0xff0e
#define FULL_WIDTH_PERCENT 0xff05

enum kind {
    KIND_NONE,
    KIND_SPACE,
    KIND_PUNCTUATION,
    KIND_MARK, /* belongs to the character before it, as an accent or a soft hyphen does */
    /* Each of the rest starts a token. */
    KIND_LETTER,
    KIND_DIGIT,
    KIND_SIGN,
    KIND_UNSPACED, /* of a script that puts no spaces between words */
    KIND_HANGUL,
};

struct character {
    UChar32 code;
    unsigned char length;
    unsigned char kind;
    bool needs_folding;
};

static bool is_mark(UChar32 c)
{
    int syllable_part = u_getIntPropertyValue(c, UCHAR_HANGUL_SYLLABLE_TYPE);
    return (U_GET_GC_MASK(c) & U_GC_M_MASK) || u_hasBinaryProperty(c, UCHAR_GRAPHEME_EXTEND) ||
           u_hasBinaryProperty(c, UCHAR_DEFAULT_IGNORABLE_CODE_POINT) ||
           syllable_part == U_HST_VOWEL_JAMO || syllable_part == U_HST_TRAILING_JAMO;
}

static bool is_unspaced(UChar32 c)
{
    return uscript_hasScript(c, USCRIPT_HAN) || uscript_hasScript(c, USCRIPT_HIRAGANA) ||
           uscript_hasScript(c, USCRIPT_KATAKANA) || uscript_hasScript(c, USCRIPT_BOPOMOFO) ||
           u_getIntPropertyValue(c, UCHAR_LINE_BREAK) == U_LB_COMPLEX_CONTEXT;
}

static enum kind kind_of(UChar32 c)
{
    uint32_t category = U_GET_GC_MASK(c);
    if (u_isUWhiteSpace(c))
        return KIND_SPACE;
    if (is_mark(c))
        return KIND_MARK;
    if (category & U_GC_ND_MASK)
        return KIND_DIGIT;
    if ((category & (U_GC_SC_MASK | U_GC_NO_MASK)) || c == '%' || c == FULL_WIDTH_PERCENT)
        return KIND_SIGN;
    /* Text from PDF files often has a radical in place of the same ideograph. */
    if (!(category & (U_GC_L_MASK | U_GC_NL_MASK)) && !u_hasBinaryProperty(c, UCHAR_RADICAL))
        return KIND_PUNCTUATION;
    if (uscript_hasScript(c, USCRIPT_HANGUL))
        return KIND_HANGUL;
    return is_unspaced(c) ? KIND_UNSPACED : KIND_LETTER;
}

static struct character describe(UChar32 c)
{
    enum kind kind = kind_of(c);
    bool changes = u_hasBinaryProperty(c, UCHAR_CHANGES_WHEN_NFKC_CASEFOLDED);
    return (struct character){
        .code = c,
        .kind = kind,
        .needs_folding = c >= 0x80 && (changes || kind == KIND_MARK || c == SMALL_DOTLESS_I),
    };
}

/* The first character of `text`, or one of KIND_NONE if the text is empty. */
static inline struct character peek(struct slice text)
{
    static struct character known[0x10000];
    if (text.length == 0)
        return (struct character){0};
    struct slice rest = slice_from(text, 1);
    UChar32 c = (unsigned char)text.data[0];
    if (c >= 0x80) {
        rest = text;
        c = unicode_take(&rest);
    }
    bool fits = c < (UChar32)LENGTH_OF(known);
    if (fits && known[c].kind == KIND_NONE)
        known[c] = describe(c);
    struct character character = fits ? known[c] : describe(c);
    character.length = text.length - rest.length;
    return character;
}

/* Whether `text`, which follows `digit`, goes on with a number, as in 19.99 or 1,000. A full-width
 * comma between ASCII digits is the comma of a Chinese sentence. */
static bool continues_number(struct character digit, struct slice text)
{
    struct character next = peek(text);
    bool is_separator = next.code == '.' || next.code == ',' || next.code == FULL_WIDTH_STOP ||
                        (next.code == FULL_WIDTH_COMMA && digit.length > 1);
    return is_separator && peek(slice_from(text, next.length)).kind == KIND_DIGIT;
}

/* A number with a separator is a token of its own even beside letters, as in USD19.99. */
static struct slice read_word(struct slice text, bool *needs_folding)
{
    struct slice rest = text;
    struct character last = {0};
    const char *digits = text.data; /* where the latest run of digits starts */
    bool is_number = false;
    for (size_t count = 0; count < MAX_WORD_CHARACTERS; count++) {
        struct character next = peek(rest);
        if (next.kind == KIND_DIGIT) {
            if (last.kind != KIND_DIGIT && !is_number)
                digits = rest.data;
        } else if (next.kind == KIND_LETTER || next.kind == KIND_MARK) {
            if (is_number)
                break;
        } else if (last.kind != KIND_DIGIT || !continues_number(last, rest)) {
            break;
        } else if (digits > text.data) {
            return slice_between(text.data, digits);
        } else {
            is_number = true;
        }
        *needs_folding |= next.needs_folding;
        rest = slice_from(rest, next.length);
        last = next;
    }
    /* C++ and C# are other words than C. */
    if (rest.data == text.data + 1 && last.kind == KIND_LETTER)
        rest = slice_from(rest, slice_starts_with(rest, "++") ? 2 : slice_starts_with(rest, "#"));
    return slice_between(text.data, rest.data);
}

static struct slice read_character_with_marks(struct slice text, bool *needs_folding)
{
    struct slice rest = text;
    for (size_t count = 0; count < MAX_WORD_CHARACTERS; count++) {
        struct character next = peek(rest);
        if (count > 0 && next.kind != KIND_MARK)
            break;
        *needs_folding |= next.needs_folding;
        rest = slice_from(rest, next.length);
    }
    return slice_between(text.data, rest.data);
}

static struct slice fold_ascii(struct slice word, char *out)
{
    for (size_t i = 0; i < word.length; i++)
        out[i] = word.data[i] >= 'A' && word.data[i] <= 'Z' ? word.data[i] | 0x20 : word.data[i];
    return (struct slice){out, word.length};
}

/* Turkish pairs I with ı, and İ with i. A page's language is not known, so all four become i. */
static int32_t fold_turkish(UChar *word, int32_t length)
{
    int32_t kept = 0;
    for (int32_t i = 0; i < length; i++) {
        if (word[i] != COMBINING_DOT_ABOVE || kept == 0 || word[kept - 1] != 'i')
            word[kept++] = word[i] == SMALL_DOTLESS_I ? 'i' : word[i];
    }
    return kept;
}

static struct slice fold_unicode(struct slice word, char *out, int32_t capacity)
{
    UChar wide[2 * MAX_WORD_CHARACTERS];
    UChar folded[MAX_FOLDED_CHARACTERS];
    int32_t length = 0;
    /* After an error, each later call of ICU does nothing. */
    UErrorCode error = U_ZERO_ERROR;
    const UNormalizer2 *folding = unorm2_getNFKCCasefoldInstance(&error);
    u_strFromUTF8(wide, LENGTH_OF(wide), &length, word.data, word.length, &error);
    length = unorm2_normalize(folding, wide, length, folded, LENGTH_OF(folded), &error);
    if (U_SUCCESS(error))
        u_strToUTF8(out, capacity, &length, folded, fold_turkish(folded, length), &error);
    return U_SUCCESS(error) ? (struct slice){out, length} : fold_ascii(word, out);
}

/* Spaces do not count in Chinese, where an editor may have wrapped a line in the middle of a
 * word. */
static bool is_gap(enum kind before, enum kind between, enum kind after)
{
    if (before == KIND_HANGUL && after == KIND_HANGUL)
        return between != KIND_NONE;
    return before == KIND_UNSPACED && after == KIND_UNSPACED && between == KIND_PUNCTUATION;
}

void tokenizer_start(struct tokenizer *tokenizer, struct slice text)
{
    tokenizer->rest = text;
    tokenizer->previous_kind = KIND_NONE;
}

bool tokenizer_next(struct tokenizer *tokenizer, struct token *token)
{
    struct slice rest = tokenizer->rest;
    enum kind before = tokenizer->previous_kind;
    enum kind between = KIND_NONE;
    bool has_newline = false;
    struct character first;
    for (; (first = peek(rest)).kind < KIND_LETTER; rest = slice_from(rest, first.length)) {
        if (first.kind == KIND_NONE)
            return false;
        has_newline |= first.code == '\n';
        if (first.kind != KIND_MARK)
            between = MAX(between, first.kind);
    }

    if ((has_newline && before != KIND_NONE) || is_gap(before, between, first.kind)) {
        *token =
            (struct token){SLICE("."), hash_bytes(slice_of(".")), {rest.data, 0}, .is_gap = true};
        tokenizer_start(tokenizer, rest);
        return true;
    }

    bool needs_folding = false;
    struct slice source = first.kind == KIND_LETTER || first.kind == KIND_DIGIT
                              ? read_word(rest, &needs_folding)
                              : read_character_with_marks(rest, &needs_folding);
    struct slice folded = needs_folding
                              ? fold_unicode(source, tokenizer->folded, sizeof tokenizer->folded)
                              : fold_ascii(source, tokenizer->folded);
    *token = (struct token){folded, hash_bytes(folded), source, .is_gap = false};
    tokenizer->rest = slice_from(rest, source.length);
    tokenizer->previous_kind = first.kind;
    return true;
}
