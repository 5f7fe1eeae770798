# The demo's one comparison with enough seeds for verdicts: flickr8k_noisy's, on generated images.
title: "Demo: when 40% of the captions are wrong, does it help to end on those that fit their image?"
config: flickr8k_strong
demo_seeds: 5
set: {wrong_captions: 0.4, beam: 1, validate_steps: 1000}
metrics: [cider, bleu4]
figures: [effects]
rows:
  - {name: Vanilla}
  - {name: Agreement last, use: agreement_last}
  - {name: A random share last, use: agreement_last, set: {shuffled: true}}
claims:
  - {claim: Agreement last beats vanilla, row: Agreement last}
  - {claim: Agreement last beats a random share last, row: Agreement last, against: A random share last}
