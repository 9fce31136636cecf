#include "cli/replay/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "base/macros.h"
#include "base/text_file.h"

#define CHUNK_SIZE (32 << 10)
#define MAX_DECODED_CHUNK (CHUNK_SIZE / 2 * 3) /* two bytes of UTF-16 become at most three */

struct log_file {
    gzFile input;       /* zlib passes on a file that is not compressed as it is */
    iconv_t from_utf16; /* valid if `is_utf16` */
    bool is_utf16;
    bool has_begun;
    bool has_ended;
    bool is_after_cr; /* an LF that comes next belongs to the line before */
    const char *error;
    uint64_t line_count;
    size_t raw_length;   /* of the bytes that wait to be decoded */
    struct slice unread; /* within `text` */
    char raw[CHUNK_SIZE];
    char text[LOG_MAX_LINE + MAX_DECODED_CHUNK];
};

struct log_file *log_file_open(const char *path)
{
    int fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    struct log_file *file = calloc(1, sizeof *file);
    if (!file || !(file->input = gzdopen(fd, "r"))) {
        free(file);
        close(fd);
        errno = ENOMEM;
        return NULL;
    }
    file->unread.data = file->text;
    return file;
}

void log_file_close(struct log_file *file)
{
    if (file->is_utf16)
        iconv_close(file->from_utf16);
    gzclose(file->input);
    free(file);
}

const char *log_file_error(const struct log_file *file)
{
    return file->error;
}

static const char *read_error(gzFile input)
{
    int reason = errno;
    int code;
    gzerror(input, &code);
    if (code == Z_OK)
        return NULL;
    if (code == Z_ERRNO || code == Z_MEM_ERROR)
        return strerror(code == Z_ERRNO ? reason : ENOMEM);
    return code == Z_BUF_ERROR ? "its gzip data is cut short" : "its gzip data is damaged";
}

static void detect_encoding(struct log_file *file)
{
    static const struct {
        const char *magic;
        const char *error;
    } others[] = {
        {"\x28\xb5\x2f\xfd", "it is compressed with zstd; pipe it in with zstdcat"},
        {"\xfd\x37\x7a\x58\x5a", "it is compressed with xz; pipe it in with xzcat"},
        {"BZh", "it is compressed with bzip2; pipe it in with bzcat"},
        {"PK\3\4", "it is a zip archive; pipe it in with unzip -p"},
        {"LPKSHHRH", "it is a binary journal; pipe it in with journalctl --file"},
    };
    struct slice start = {file->raw, file->raw_length};
    for (size_t i = 0; i < LENGTH_OF(others); i++) {
        if (slice_starts_with(start, others[i].magic))
            file->error = others[i].error;
    }
    if (!text_file_is_utf16(start))
        return;
    file->from_utf16 = iconv_open("UTF-8", "UTF-16");
    file->is_utf16 = (intptr_t)file->from_utf16 != -1;
    if (!file->is_utf16)
        file->error = strerror(errno);
}

/* Half a character at the end of a chunk waits for the next chunk. */
static void decode(struct log_file *file)
{
    char *in = file->raw;
    char *out = file->text + file->unread.length;
    size_t space = MAX_DECODED_CHUNK;
    if (!file->is_utf16) {
        out = mempcpy(out, in, file->raw_length);
        file->raw_length = 0;
    } else if (iconv(file->from_utf16, &in, &file->raw_length, &out, &space) == (size_t)-1 &&
               errno != EINVAL) {
        file->error = "it starts as UTF-16 but is not valid UTF-16; save it as UTF-8";
    }
    memmove(file->raw, in, file->raw_length);
    file->unread = slice_between(file->text, out);
}

/* Adds a chunk to the unread text, which must be no longer than LOG_MAX_LINE. */
static void read_chunk(struct log_file *file)
{
    memmove(file->text, file->unread.data, file->unread.length);
    file->unread.data = file->text;
    int count = gzread(file->input, file->raw + file->raw_length, CHUNK_SIZE - file->raw_length);
    if (count <= 0) {
        file->has_ended = true;
        file->error = read_error(file->input);
        return;
    }
    file->raw_length += count;
    if (!file->has_begun)
        detect_encoding(file);
    file->has_begun = true;
    decode(file);
}

/* logrotate's copytruncate, or a crash, can leave a run of NUL bytes before a line. */
static void skip_to_line(struct log_file *file)
{
    struct slice *unread = &file->unread;
    if (file->is_after_cr && unread->length > 0) {
        *unread = slice_from(*unread, unread->data[0] == '\n');
        file->is_after_cr = false;
    }
    while (unread->length > 0 && unread->data[0] == '\0')
        *unread = slice_from(*unread, 1);
}

static const char *find_line_end(struct slice text)
{
    const char *lf = memchr(text.data, '\n', text.length);
    const char *cr = memchr(text.data, '\r', lf ? (size_t)(lf - text.data) : text.length);
    return cr ? cr : lf;
}

bool log_file_next(struct log_file *file, struct log_line *line)
{
    *line = (struct log_line){.number = ++file->line_count};
    while (!file->error) {
        skip_to_line(file);
        const char *end = find_line_end(file->unread);
        if (end) {
            line->text = slice_between(file->unread.data, end);
            line->is_too_long |= line->text.length > LOG_MAX_LINE;
            file->is_after_cr = *end == '\r';
            file->unread = slice_from(file->unread, line->text.length + 1);
            return true;
        }
        if (file->has_ended) {
            line->text = file->unread;
            line->is_unended = true;
            file->unread.length = 0;
            return line->text.length > 0 || line->is_too_long;
        }
        if (file->unread.length > LOG_MAX_LINE) {
            line->is_too_long = true;
            file->unread.length = 0;
        }
        read_chunk(file);
    }
    return false;
}
