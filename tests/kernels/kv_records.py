"""FlashMLA's quantized KV records, by way of ml_dtypes."""

import ml_dtypes
import numpy as np

FP8, FP4 = 528, 288
GROUP = {FP8: 32, FP4: 16}
CODE_BYTES = {FP8: 512, FP4: 256}
E4M3, E2M1, E8M0 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu


def quantize(latents, record):
    """From finite [tokens, 512] to [tokens, record] bytes."""
    groups = latents.astype(np.float32).reshape(-1, 512 // GROUP[record], GROUP[record])
    largest = np.abs(groups).max(axis=2, keepdims=True)
    if record == FP8:
        wanted = np.maximum(largest.astype(np.float64) / 448, 1e-4)
        scales = np.exp2(np.ceil(np.log2(wanted))).astype(E8M0)
        codes = (groups / scales.astype(np.float32)).astype(E4M3).view(np.uint8).reshape(-1, 512)
    else:
        scales = np.clip(largest / np.float32(6), 2.0**-9, 448).astype(E4M3)
        nibbles = np.clip(groups / scales.astype(np.float32), -6, 6).astype(E2M1).view(np.uint8)
        nibbles = nibbles.reshape(-1, 512)
        codes = nibbles[:, 0::2] | nibbles[:, 1::2] << 4
    return np.concatenate([codes, scales.view(np.uint8)[:, :, 0]], axis=1)


def dequantize(records):
    """From [tokens, record] bytes to [tokens, 512] doubles."""
    record = records.shape[1]
    codes, scales = np.hsplit(records, [CODE_BYTES[record]])
    if record == FP8:
        values, scales = codes.view(E4M3), scales.view(E8M0)
    else:
        values = np.stack([codes & 15, codes >> 4], axis=2).reshape(-1, 512).view(E2M1)
        scales = scales.view(E4M3)
    return values.astype(np.float64) * np.repeat(scales.astype(np.float64), GROUP[record], axis=1)
