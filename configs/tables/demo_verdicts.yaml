# The demo's one comparison with enough seeds for verdicts. The last row checks the method: more data should help.
title: "Demo: do concrete words first help, on 80 generated images?"
config: coco_vanilla
demo_seeds: 5
set: {subset: 80}
metrics: [cider, bleu4]
figures: [effects]
rows:
  - {name: Vanilla}
  - {name: Concreteness, use: concreteness}
  - {name: Twice the images, set: {subset: 160}}
claims:
  - {claim: Concreteness beats vanilla, row: Concreteness}
  - {claim: Twice the images beat vanilla, row: Twice the images}
