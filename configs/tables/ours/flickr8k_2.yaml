title: "Table II for Flickr8k: BLEU-4 by training size"
base: concreteness_2
config: flickr8k_vanilla
quotes: null
sizes: [500, 1000, 2000, 4000, 0]
