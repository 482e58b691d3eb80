#pragma once

#include "templates/models/rank.hpp"

// The parts of a model's block, split among ranks as vLLM and SGLang split them. Each takes its
// form from the fields that the config has.

namespace stoker::templates {

// Which keys a query reads.
enum class Reach { all, window, chosen_blocks };

void add_attention(Rank& rank, Reach reach);
// Mamba-2, or a delta rule.
void add_recurrent_mixer(Rank& rank);

void add_dense_feed_forward(Rank& rank);
void add_experts(Rank& rank);

}  // namespace stoker::templates
