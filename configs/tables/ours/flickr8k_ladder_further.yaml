title: "Flickr8k with SigLIP's features: other curricula in the same spirit, on validation"
config: flickr8k_strong
set: {scene_use: true}
split: val
seeds: 2
own_subsets: true
metrics: [cider, bleu4, swap_concrete]
figures: [effects]
rows:
  - {name: Vanilla, config: flickr8k_siglip}
  - {name: Image dependence first, config: flickr8k_siglip, use: dependence, set: {double_batch: false, stage1_epochs: 2.5},
     note: "The half of the tokens whose loss under vanilla rises most when images are swapped."}
  - {name: Concrete words stressed, config: flickr8k_siglip, use: concreteness, set: {selection: stress, stage1_epochs: 9.9},
     note: "The concrete half of the tokens weighs double, until the last ten steps."}
  - {name: Concreteness with root pacing, config: flickr8k_siglip, use: [concreteness, root], set: {stage1_epochs: 5}}
