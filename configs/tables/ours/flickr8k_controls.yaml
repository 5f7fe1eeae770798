# The seeds were fixed before any run. One seed's difference in CIDEr has a standard deviation of about 2, so six
# give an interval of about ±2.1, which tells the paper's +4.9 for the norms from nothing.
title: "Flickr8k, the paper's model and recipe: the human norms, and the two controls"
config: flickr8k_vanilla
set: {validate_steps: 250}
seeds: 6
first_seed: 20
own_subsets: true
metrics: [cider, bleu4]
figures: [effects, curves]
rows:
  - {name: Vanilla}
  - {name: Human norms, use: norms}
  - {name: Reversed, use: reversed}
  - {name: Random, use: random, note: Each seed has one assignment of its own.}
claims:
  - {claim: Human norms beat vanilla, row: Human norms}
  - {claim: Reversed concreteness does not beat vanilla, row: Reversed, expect: no_higher}
  - {claim: Random scores do not beat vanilla, row: Random, expect: no_higher}
