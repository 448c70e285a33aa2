#include "formats/identify.h"

#include <string.h>

static bool has_at(tazza_string file, size_t offset, const char *magic) {
    size_t size = strlen(magic);
    return file.size >= offset + size && !memcmp(file.data + offset, magic, size);
}

tazza_status tz_refuse_lfs_pointer(tazza_string file, tazza_error *err) {
    if (!has_at(file, 0, "version https://git-lfs.")) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_MODEL,
                   "this is a Git LFS pointer of %zu bytes, not the file that it stands for; "
                   "fetch that with \"git lfs pull\"",
                   file.size);
}

static bool is_text(tazza_string file) {
    for (size_t i = 0; i < file.size && i < 512; i++) {
        unsigned char c = (unsigned char)file.data[i];
        if (c < ' ' && c != '\n' && c != '\r' && c != '\t') return false;
    }
    return true;
}

static const char *identify_text(tazza_string file) {
    while (file.size && (unsigned char)file.data[0] <= ' ')
        file = (tazza_string){file.data + 1, file.size - 1};
    if (memmem(file.data, (size_t)tz_min((int64_t)file.size, 64), "ir_version", 10))
        return "ONNX in a text form, which onnx.load and onnx.save can turn into the binary one";
    if (has_at(file, 0, "<?xml")) return "an XML document";
    if (has_at(file, 0, "<")) return "an HTML page, as a failed download leaves";
    return has_at(file, 0, "{") ? "a JSON document" : "text";
}

const char *tz_identify(tazza_string file) {
    static const struct {
        size_t offset;
        const char *magic, *kind;
    } signatures[] = {
        {0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint or a .npz file"},
        {0, "\x80\2", "a Python pickle, such as an old PyTorch checkpoint"},
        {0, "\x80\3", "a Python pickle"},
        {0, "\x80\4", "a Python pickle"},
        {0, "\x80\5", "a Python pickle"},
        {0, "\xff\xfe", "text in UTF-16, and not UTF-8"},
        {0, "\xfe\xff", "text in UTF-16, and not UTF-8"},
        {0, "\x1f\x8b", "a gzip archive"},
        {0, "\x89PNG", "a PNG picture"},
        {0, "\xff\xd8\xff", "a JPEG picture"},
        {0, "\x89HDF", "an HDF5 file, such as a Keras model"},
        {0, "\x93NUMPY", "a NumPy array"},
        {0, "GGUF", "a GGUF file"},
        {4, "TFL3", "a TFLite model"},
        {4, "ORTM", "a model in ONNX Runtime's own format"},
        {257, "ustar", "a tar archive"},
    };
    if (file.size > 9 && !memcmp(file.data + 4, "\0\0\0\0{", 5))
        return "a safetensors file, which holds weights and no graph";
    for (size_t i = 0; i < TZ_COUNT(signatures); i++)
        if (has_at(file, signatures[i].offset, signatures[i].magic)) return signatures[i].kind;
    return is_text(file) ? identify_text(file) : NULL;
}
