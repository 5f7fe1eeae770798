# The demo's one comparison with enough seeds for verdicts. The last row checks the method: more data should help.
title: "Demo: do concrete words first help, on 40 generated images?"
config: coco_vanilla
demo_seeds: 5
set: {model: every_step, subset: 40, width: 32, beam: 1, retrieval: false, validate_steps: 1000}
metrics: [cider, bleu4]
figures: [effects]
rows:
  - {name: Vanilla}
  - {name: Concreteness, use: concreteness}
  - {name: Four times the images, set: {subset: 160}}
claims:
  - {claim: Concreteness beats vanilla, row: Concreteness}
  - {claim: Four times the images beat vanilla, row: Four times the images}
