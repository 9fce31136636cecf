#include "http/media_type.h"

#include <stdlib.h>

/* clang-format off */
#define TYPE(extension, value) {SLICE(extension), SLICE(value)}
#define TEXT(extension, value) TYPE(extension, value "; charset=utf-8")

const struct media_type media_types[] = {
    TYPE("7z", "application/x-7z-compressed"),
    TYPE("aac", "audio/aac"),
    TYPE("apk", "application/vnd.android.package-archive"),
    TYPE("apng", "image/apng"),
    TEXT("asc", "text/plain"),
    TYPE("atom", "application/atom+xml"),
    TYPE("avi", "video/x-msvideo"),
    TYPE("avif", "image/avif"),
    TYPE("bin", "application/octet-stream"),
    TYPE("bmp", "image/bmp"),
    TYPE("br", "application/octet-stream"),
    TYPE("bz2", "application/x-bzip2"),
    TEXT("cjs", "text/javascript"),
    TEXT("css", "text/css"),
    TEXT("csv", "text/csv"),
    TYPE("deb", "application/vnd.debian.binary-package"),
    TYPE("dll", "application/octet-stream"),
    TYPE("dmg", "application/octet-stream"),
    TYPE("doc", "application/msword"),
    TYPE("docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
    TYPE("eot", "application/vnd.ms-fontobject"),
    TYPE("epub", "application/epub+zip"),
    TYPE("exe", "application/octet-stream"),
    TYPE("flac", "audio/flac"),
    TYPE("geojson", "application/geo+json"),
    TYPE("gif", "image/gif"),
    TYPE("glb", "model/gltf-binary"),
    TYPE("gltf", "model/gltf+json"),
    TYPE("gz", "application/gzip"),
    TYPE("heic", "image/heic"),
    TEXT("htm", "text/html"),
    TEXT("html", "text/html"),
    TYPE("ico", "image/x-icon"),
    TEXT("ics", "text/calendar"),
    TYPE("iso", "application/octet-stream"),
    TYPE("jar", "application/java-archive"),
    TYPE("jpeg", "image/jpeg"),
    TYPE("jpg", "image/jpeg"),
    TEXT("js", "text/javascript"),
    TYPE("json", "application/json"),
    TYPE("jsonld", "application/ld+json"),
    TYPE("jxl", "image/jxl"),
    TEXT("log", "text/plain"),
    TYPE("m3u8", "application/vnd.apple.mpegurl"),
    TYPE("m4a", "audio/mp4"),
    TYPE("m4s", "video/iso.segment"),
    TYPE("m4v", "video/mp4"),
    TYPE("map", "application/json"),
    TEXT("md", "text/markdown"),
    TYPE("mid", "audio/midi"),
    TEXT("mjs", "text/javascript"),
    TYPE("mkv", "video/x-matroska"),
    TYPE("mov", "video/quicktime"),
    TYPE("mp3", "audio/mpeg"),
    TYPE("mp4", "video/mp4"),
    TYPE("mpd", "application/dash+xml"),
    TYPE("mpeg", "video/mpeg"),
    TYPE("mpg", "video/mpeg"),
    TYPE("msi", "application/octet-stream"),
    TYPE("odp", "application/vnd.oasis.opendocument.presentation"),
    TYPE("ods", "application/vnd.oasis.opendocument.spreadsheet"),
    TYPE("odt", "application/vnd.oasis.opendocument.text"),
    TYPE("oga", "audio/ogg"),
    TYPE("ogg", "audio/ogg"),
    TYPE("ogv", "video/ogg"),
    TYPE("opus", "audio/ogg"),
    TYPE("otf", "font/otf"),
    TYPE("pdf", "application/pdf"),
    TYPE("png", "image/png"),
    TYPE("ppt", "application/vnd.ms-powerpoint"),
    TYPE("pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation"),
    TYPE("rar", "application/vnd.rar"),
    TYPE("rpm", "application/x-rpm"),
    TYPE("rss", "application/rss+xml"),
    TYPE("rtf", "application/rtf"),
    TYPE("svg", "image/svg+xml"),
    TYPE("tar", "application/x-tar"),
    TEXT("text", "text/plain"),
    TYPE("tgz", "application/gzip"),
    TYPE("tif", "image/tiff"),
    TYPE("tiff", "image/tiff"),
    TYPE("toml", "application/toml"),
    TYPE("ts", "video/mp2t"),
    TEXT("tsv", "text/tab-separated-values"),
    TYPE("ttc", "font/collection"),
    TYPE("ttf", "font/ttf"),
    TEXT("txt", "text/plain"),
    TEXT("vcf", "text/vcard"),
    TEXT("vtt", "text/vtt"),
    TYPE("wasm", "application/wasm"),
    TYPE("wav", "audio/wav"),
    TYPE("weba", "audio/webm"),
    TYPE("webm", "video/webm"),
    TYPE("webmanifest", "application/manifest+json"),
    TYPE("webp", "image/webp"),
    TYPE("woff", "font/woff"),
    TYPE("woff2", "font/woff2"),
    TYPE("xhtml", "application/xhtml+xml"),
    TYPE("xls", "application/vnd.ms-excel"),
    TYPE("xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    TYPE("xml", "application/xml"),
    TYPE("xsd", "application/xml"),
    TYPE("xsl", "application/xslt+xml"),
    TYPE("xslt", "application/xslt+xml"),
    TYPE("xz", "application/x-xz"),
    TYPE("yaml", "application/yaml"),
    TYPE("yml", "application/yaml"),
    TYPE("zip", "application/zip"),
    TYPE("zst", "application/zstd"),
};
/* clang-format on */

const size_t media_type_count = LENGTH_OF(media_types);

static int compare_extension(const void *key, const void *item)
{
    const struct slice *wanted = key;
    struct slice known = ((const struct media_type *)item)->extension;
    int order = strncasecmp(wanted->data, known.data, MIN(wanted->length, known.length));
    return order != 0 ? order : (wanted->length > known.length) - (wanted->length < known.length);
}

struct slice media_type_of(struct slice path, const media_type_list *own)
{
    const char *dot = memrchr(path.data, '.', path.length);
    if (!dot)
        return slice_of("");
    struct slice extension = slice_from(path, dot + 1 - path.data);
    for (size_t i = 0; own && i < own->count; i++) {
        if (slice_equal_any_case(extension, own->items[i].extension))
            return own->items[i].value;
    }
    const struct media_type *found =
        bsearch(&extension, media_types, media_type_count, sizeof *found, compare_extension);
    return found ? found->value : slice_of("");
}
