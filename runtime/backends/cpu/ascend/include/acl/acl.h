#pragma once

// Device code includes this beside the host code that launches it. The model runs no host code, so
// it declares nothing.
