config: own_images
set: {width: 8, epochs: 4, min_count: 1, lr: 0.03, neighbours: 3}
metrics: [cider, bleu4]
seeds: 2
rows: [{name: vanilla}, {name: concrete, use: concreteness}, {name: idle, set: {usual_words: 3}}]
claims: [{claim: concrete beats vanilla, row: concrete}, {claim: idle beats vanilla, row: idle}]
