// What programs that were built against release 1 rely on. Only add to this file.

#include <cstddef>

// A field that later took the place of padding would hold junk in an older program's struct.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
#include <stoker/stoker.h>
#pragma GCC diagnostic pop

// These never grow.
static_assert(sizeof(stoker_value) == 40 && offsetof(stoker_value, shape) == 32);
static_assert(sizeof(stoker_named_value) == 48);
static_assert(sizeof(stoker_pair) == 16);
static_assert(sizeof(stoker_range) == 32);

// These grow only after the field that is named.
static_assert(offsetof(stoker_source, name) == 104);
static_assert(offsetof(stoker_runtime_options, post_hook) == 104);
static_assert(offsetof(stoker_fit, on_cpu) == 16);
static_assert(offsetof(stoker_device_info, is_cpu) == 28);
static_assert(offsetof(stoker_lookup_options, on_miss) == 24);
static_assert(offsetof(stoker_kernel_info, max_threads) == 60);
static_assert(offsetof(stoker_launch_config, reserved) == 60);
static_assert(offsetof(stoker_call_options, flags) == 44);
static_assert(offsetof(stoker_binary_info, was_compiled) == 56);
static_assert(offsetof(stoker_model, template_count) == 72);
static_assert(offsetof(stoker_progress, fraction) == 40);
static_assert(offsetof(stoker_warm_options, check) == 56);
static_assert(offsetof(stoker_report_info, skipped) == 80);
static_assert(offsetof(stoker_failure, message) == 24);
static_assert(offsetof(stoker_spill, local_bytes) == 32);
static_assert(offsetof(stoker_miss, reason) == 56);
static_assert(offsetof(stoker_tune_options, again) == 32);
static_assert(offsetof(stoker_tune_candidate, is_resumed) == 52);
static_assert(offsetof(stoker_counters, load_seconds) == 168);

// The last of each enumeration.
static_assert(STOKER_DEVICE_LOST == 11);
static_assert(STOKER_BOOL == 13);
static_assert(STOKER_KIND_BYTES == 7);
static_assert(STOKER_LOG_WARNING == 2);
static_assert(STOKER_ON_MISS_FALLBACK == 4);
static_assert(STOKER_LAUNCH_DEPENDENT == 2);
