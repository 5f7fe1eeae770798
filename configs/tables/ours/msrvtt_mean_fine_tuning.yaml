title: "300 new images: fine-tuning the bundled captioner, or training from nothing"
config: msrvtt_mean
set: {subset: 300, validate_steps: 120}
own_subsets: true
metrics: [cider, bleu4]
note: Both have the settings of own_images, and neither was tuned here.
rows:
  - {name: "One caption, from nothing", group: One caption, set: {captions_kept: 1}}
  - {name: "One caption, fine-tuned", group: One caption, set: {captions_kept: 1, start_from: pretrained}}
  - {name: "Five captions, from nothing", group: Five captions, set: {captions_kept: 5}}
  - {name: "Five captions, fine-tuned", group: Five captions, set: {captions_kept: 5, start_from: pretrained}}
claims:
  - {claim: Fine-tuning helps with one caption, row: "One caption, fine-tuned"}
  - {claim: Fine-tuning helps with five captions, row: "Five captions, fine-tuned"}
