# The seeds are all eight of flickr8k_retrieval, whose runs this table shares at 1,000 images. They were fixed before any
# run at another size. One seed's saving has a standard deviation of about 14%, so eight give an interval of about ±15%.
title: "Flickr8k, the paper's model and recipe: vanilla and concreteness by training size"
config: flickr8k_vanilla
set: {validate_steps: 250}
seeds: 8
first_seed: 20
own_subsets: true
sizes: [500, 1000, 2000]
demo_sizes: [40, 80, 160]
metrics: [cider, bleu4]
figures: [sizes]
rows:
  - {name: Vanilla}
  - {name: Concreteness, use: concreteness}
claims:
  - {claim: Concreteness beats vanilla over the three sizes, row: Concreteness}
