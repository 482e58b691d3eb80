#pragma once

#include <stoker/artifacts.hpp>
#include <stoker/counters.hpp>
#include <stoker/device.hpp>
#include <stoker/error.hpp>
#include <stoker/future.hpp>
#include <stoker/kernel.hpp>
#include <stoker/peer_memory.hpp>
#include <stoker/runtime.hpp>
#include <stoker/store.hpp>
#include <stoker/tuning.hpp>
