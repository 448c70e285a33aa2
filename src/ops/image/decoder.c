/* ImageDecoder. */
#include "ops/image/codecs.h"
#include "ops/shape/common.h"

#define HAS(picture, at, signature)                              \
    ((picture)->size >= (at) + (int64_t)sizeof(signature) - 1 && \
     !memcmp((picture)->file + (at), signature, sizeof(signature) - 1))

static bool decode(tz_picture *p) {
    if (HAS(p, 0, "BM")) return tz_read_bmp(p);
    if (p->size > 2 && p->file[0] == 'P' && p->file[1] >= '1' && p->file[1] <= '6')
        return tz_read_pnm(p);
    if (HAS(p, 0, "II*\0") || HAS(p, 0, "MM\0*")) return tz_read_tiff(p);
    if (HAS(p, 0, "\xFF\xD8\xFF")) p->unsupported = "JPEG";
    if (HAS(p, 0, "\x89PNG")) p->unsupported = "PNG";
    if (HAS(p, 0, "RIFF") && HAS(p, 8, "WEBP")) p->unsupported = "WebP";
    if (HAS(p, 4, "jP  ") || HAS(p, 0, "\xFF\x4F\xFF\x51")) p->unsupported = "JPEG 2000";
    return false;
}

static int channels_of(const tz_node *node) {
    return tz_attr_is(node, "pixel_format", "Grayscale") ? 1 : 3;
}

static tazza_status image_decoder_infer(tz_infer *cx) {
    const tz_dim dims[] = {tz_dim_unknown(), tz_dim_unknown(), tz_dim_of(channels_of(cx->node))};
    return tz_infer_tensor(cx, 0, TAZZA_UINT8, 3, dims);
}

static tazza_status image_decoder_reference(const tz_call *call) {
    tz_picture p = {.arena = call->scratch, .file = call->in[0]->data, .size = call->in[0]->count};
    if (!decode(&p)) p.height = p.width = 0;
    if (p.unsupported)
        return tz_call_fail(call, TAZZA_UNSUPPORTED,
                            "the picture is %s, but only uncompressed BMP, PNM and TIFF can be "
                            "decoded, and not JPEG, JPEG 2000, PNG or WebP",
                            p.unsupported);
    const int64_t dims[] = {p.height, p.width, channels_of(call->node)};
    const int red = tz_attr_is(call->node, "pixel_format", "BGR") ? 2 : 0;
    uint8_t *to = tz_call_output(call, 0, TAZZA_UINT8, 3, dims)->data;
    for (int64_t i = 0; i < p.height * p.width; i++, to += dims[2]) {
        const uint8_t *rgb = p.rgb + 3 * i;
        if (dims[2] == 1) {
            *to = (uint8_t)((299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000);
            continue;
        }
        to[red] = rgb[0];
        to[1] = rgb[1];
        to[2 - red] = rgb[2];
    }
    return TAZZA_OK;
}

const tz_op tz_op_image_decoder = {
    .name = "ImageDecoder",
    .schema = "(encoded_stream: uint8) -> (image: uint8)",
    .attributes = "pixel_format: string = RGB (RGB|BGR|Grayscale)",
    .doc = "Decodes an uncompressed BMP, PNM or TIFF file to [H,W,C]. A damaged file gives an "
           "empty picture. JPEG, JPEG 2000, PNG and WebP are refused, since the library links no "
           "codec.",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = image_decoder_infer,
    .reference = image_decoder_reference,
};
