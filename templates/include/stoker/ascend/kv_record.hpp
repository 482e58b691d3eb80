#pragma once

// Between floats and quantized KV records in UB, a batch of tokens at a time.

#include <kernel_operator.h>

#include <stoker/ascend/narrow.hpp>
#include <stoker/ascend/rows.hpp>
#include <stoker/kv_record.hpp>

namespace stoker {

// Records in UB start on whole blocks, so the 16 scales of an FP8 record are followed by a gap.
template <typename Record>
constexpr uint32_t kRecordPitch = (Record::kBytes + kUbBlock - 1) / kUbBlock * kUbBlock;

class KvCodec {
 public:
  static constexpr uint32_t kBatch = 8;
  static constexpr uint32_t kValues = kBatch * kLatentDim;

  __aicore__ inline explicit KvCodec(AscendC::TPipe& pipe)
      : values_(local_tensor<float>(pipe, kValues)),
        spare_(local_tensor<half>(pipe, kValues)),
        codes_(local_tensor<uint8_t>(pipe, kValues)),
        scales_(local_tensor<float>(pipe, kScales)),
        spaced_scales_(local_tensor<float>(pipe, kScales)),
        scale_codes_(local_tensor<uint8_t>(pipe, kScales)) {}

  // What pack() takes, and overwrites.
  __aicore__ inline const AscendC::LocalTensor<float>& values() const { return values_; }

  template <typename Record>
  __aicore__ inline void pack(const AscendC::LocalTensor<uint8_t>& records) {
    using Format = typename Record::Format;
    constexpr uint32_t kGroups = kBatch * Record::kGroups;
    find_largest<Record::kGroup>(spaced_scales_);
    AscendC::Duplicate(scales_, Format::kLargest, kGroups);
    vector_barrier();
    AscendC::Div(scales_, spaced_scales_, scales_, kGroups);
    vector_barrier();
    AscendC::Maxs(scales_, scales_, Record::kLeastScale, kGroups);
    vector_barrier();
    if constexpr (Format::kBits == 8) {
      round_up_to_power_of_two(scales_, kGroups);
      copy_rows(spaced_scales_, kUbBlock, scales_, Record::kGroups, Record::kGroups);
      encode_e8m0(scale_codes_, spaced_scales_, spare_, kScales);
    } else {
      AscendC::Axpy(scales_, spaced_scales_, 0.0F, kGroups);  // Infinity gives a NaN.
      vector_barrier();
      AscendC::Abs(scales_, scales_, kGroups);
      vector_barrier();
      encode<E4M3>(scale_codes_, scales_, spare_, kScales);
      decode<E4M3>(scales_, scale_codes_, spare_, kScales);
    }
    apply_scales<Record::kGroup, true>();
    encode<Format>(codes_, values_, spare_, kValues);
    copy_rows(records, kRecordPitch<Record>, codes_, Record::kCodeBytes, Record::kCodeBytes);
    copy_rows(records[Record::kCodeBytes], kRecordPitch<Record>, scale_codes_, kUbBlock, kUbBlock);
  }

  // The result lasts until the next call.
  template <typename Record>
  __aicore__ inline AscendC::LocalTensor<bfloat16_t> unpack(
      const AscendC::LocalTensor<uint8_t>& records) {
    using Format = typename Record::Format;
    copy_rows(codes_, Record::kCodeBytes, records, kRecordPitch<Record>, Record::kCodeBytes);
    copy_rows(scale_codes_, kUbBlock, records[Record::kCodeBytes], kRecordPitch<Record>, kUbBlock);
    if constexpr (Format::kBits == 8) {
      decode_e8m0(spaced_scales_, scale_codes_, spare_, kScales);
      copy_rows(scales_, Record::kGroups, spaced_scales_, kUbBlock, Record::kGroups);
    } else {
      decode<E4M3>(scales_, scale_codes_, spare_, kScales);
    }
    decode<Format>(values_, codes_, spare_, kValues);
    apply_scales<Record::kGroup, false>();
    const AscendC::LocalTensor<bfloat16_t> result = spare_.ReinterpretCast<bfloat16_t>();
    convert(result, values_, kValues);
    return result;
  }

 private:
  static constexpr uint32_t kScales = kBatch * kUbBlock;  // A block of codes for each token.

  // `count` elements of each token. All three sizes are whole blocks.
  template <typename T>
  __aicore__ static inline void copy_rows(const AscendC::LocalTensor<T>& to, uint32_t to_pitch,
                                          const AscendC::LocalTensor<T>& from, uint32_t from_pitch,
                                          uint32_t count) {
    constexpr uint32_t kUnit = kUbBlock / sizeof(T);
    AscendC::DataCopy(to, from,
                      AscendC::DataCopyParams(kBatch, count / kUnit, (from_pitch - count) / kUnit,
                                              (to_pitch - count) / kUnit));
    vector_barrier();
  }

  // The next two fill all lanes though a group is short: a repeat takes one block from each of
  // eight groups.

  // The largest magnitude of each group, which is infinity where it has a NaN.
  template <uint32_t kGroup>
  __aicore__ inline void find_largest(const AscendC::LocalTensor<float>& largest) {
    constexpr uint32_t kParts = kGroup / kBlockFloats;
    constexpr uint32_t kRepeats = kValues / kGroup / 8;
    constexpr uint32_t kCount = kRepeats * kRepeatFloats;
    const AscendC::LocalTensor<float> folded = spare_.ReinterpretCast<float>();
    const AscendC::LocalTensor<float> part = codes_.ReinterpretCast<float>();
    // As integers, magnitudes keep their order and a NaN is the greatest.
    const AscendC::LocalTensor<int32_t> bits = folded.ReinterpretCast<int32_t>();
    const AscendC::UnaryRepeatParams strides(1, kParts, 8, kGroup);
    AscendC::Abs(folded, values_, uint64_t{kRepeatFloats}, kRepeats, strides);
    constexpr uint32_t kStep = kValues / sizeof(float);  // What `part` holds.
    for (uint32_t i = 1; i < kParts; ++i) {
      for (uint32_t first = 0; first < kCount; first += kStep) {
        AscendC::Abs(part, values_[first * kParts + i * kBlockFloats], uint64_t{kRepeatFloats},
                     kStep / kRepeatFloats, strides);
        vector_barrier();
        AscendC::Max(bits[first], bits[first], part.ReinterpretCast<int32_t>(), kStep);
        vector_barrier();
      }
    }
    AscendC::Mins(bits, bits, int32_t{0x7f800000}, kCount);
    vector_barrier();
    AscendC::BlockReduceMax(largest, folded, kRepeats, int32_t{kRepeatFloats}, 1, 1, 8);
    vector_barrier();
  }

  template <uint32_t kGroup, bool kDivide>
  __aicore__ inline void apply_scales() {
    constexpr uint32_t kParts = kGroup / kBlockFloats;
    constexpr uint32_t kRepeats = kValues / kGroup / 8;
    const AscendC::LocalTensor<float> blocks = spare_.ReinterpretCast<float>();
    spread(blocks, scales_, kValues / kGroup);
    const AscendC::BinaryRepeatParams strides(kParts, kParts, 1, kGroup, kGroup, 8);
    for (uint32_t i = 0; i < kParts; ++i) {
      const AscendC::LocalTensor<float> part = values_[i * kBlockFloats];
      if constexpr (kDivide) {
        AscendC::Div(part, part, blocks, uint64_t{kRepeatFloats}, kRepeats, strides);
      } else {
        AscendC::Mul(part, part, blocks, uint64_t{kRepeatFloats}, kRepeats, strides);
      }
    }
    vector_barrier();
  }

  AscendC::LocalTensor<float> values_;
  AscendC::LocalTensor<half> spare_;
  AscendC::LocalTensor<uint8_t> codes_;
  AscendC::LocalTensor<float> scales_, spaced_scales_;
  AscendC::LocalTensor<uint8_t> scale_codes_;
};

}  // namespace stoker
