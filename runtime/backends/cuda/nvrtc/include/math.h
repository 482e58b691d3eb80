#pragma once

// NVRTC has the functions built in, and the prelude has INFINITY and NAN.
