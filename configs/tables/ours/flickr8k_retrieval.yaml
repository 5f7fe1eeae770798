# The seeds were fixed before any run. One seed's difference in CIDEr has a standard deviation of about 2, so eight
# give an interval of about ±1.7, which tells the paper's +4.1 from nothing.
title: "Flickr8k, the paper's model and recipe: captioning and retrieval"
config: flickr8k_vanilla
set:
  validate_steps: 250
  retrieval: true
  retrieval_pool: 50  # ranking among all 1,000 would take longer than training
  opposites: [black/white, man/woman, boy/girl, up/down, large/small, sitting/standing]  # for flickr8k_opposites
seeds: 8
first_seed: 20
own_subsets: true
metrics: [cider, bleu4, mean_rank]
compare_on: mean_rank
figures: [effects, curves]
note: Each image is ranked among 50, so the mean rank is 25.5 by chance.
rows:
  - {name: Vanilla}
  - {name: Concreteness, use: concreteness}
  - {name: Word soft loss, use: word_soft_loss, seeds: 6}
claims:
  - {claim: Concreteness beats vanilla at captioning, row: Concreteness, metric: cider}
  - {claim: Concreteness beats vanilla at retrieval, row: Concreteness, expect: lower}
  - {claim: Soft word loss beats vanilla at captioning, row: Word soft loss, metric: bleu4}
  - {claim: Soft word loss harms retrieval, row: Word soft loss}
