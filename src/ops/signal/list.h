#ifndef TZ_OPS_SIGNAL_LIST_H
#define TZ_OPS_SIGNAL_LIST_H

// clang-format off
#define TZ_SIGNAL_OPS(X) \
    X(blackman_window) X(dft) X(hamming_window) X(hann_window) X(mel_weight_matrix) X(stft)
// clang-format on

#endif
