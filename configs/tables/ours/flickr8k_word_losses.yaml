# Five seeds in flickr8k_losses put soft selection below hard, without settling it. This table asks again with ten other
# seeds, fixed before any of them ran. They give an interval of about ±0.35 BLEU-4, and find a difference of 0.7 nine times in ten.
title: "Flickr8k, the paper's model and recipe: hard and soft word loss, with other seeds"
config: flickr8k_vanilla
set: {validate_steps: 250}
seeds: 10
first_seed: 30
own_subsets: true
metrics: [cider, bleu4, mean_rank]
compare_on: bleu4
figures: [effects]
note: The teacher is the vanilla run of the same seed. Each image is ranked among 50, so the mean rank is 25.5 by chance.
rows:
  - {name: Vanilla, set: &ranked {retrieval: true, retrieval_pool: 50}}
  - {name: Word loss, use: word_loss}
  - {name: Word soft loss, use: word_soft_loss, set: *ranked}
claims:
  - {claim: Soft beats hard for words, row: Word soft loss, against: Word loss}
  - {claim: Soft word loss beats vanilla at captioning, row: Word soft loss}
  - {claim: Soft word loss harms retrieval, row: Word soft loss, metric: mean_rank}
