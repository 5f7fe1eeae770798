# The pairs and the seeds were fixed before any run. Both words of a pair occur about 100 times or more in a subset.
title: "Flickr8k, the paper's model and recipe: cosines between opposite words"
base: flickr8k_retrieval
metrics: [opposites, black/white, man/woman, boy/girl, up/down, large/small, sitting/standing]
compare_on: opposites
baseline: Vanilla
figures: [effects]
note: The vectors are the rows of the output layer.
rows:
  - name: Text only
    set: {model: text_lstm, validate_steps: 3000, retrieval: false}
    seeds: 4
    note: It keeps its last weights, as its one caption for all images cannot choose among them.
  - {name: Vanilla}
  - {name: Concreteness, use: concreteness}
claims:
  - {claim: Seeing the scene separates opposites, row: Text only}
  - {claim: Concreteness separates them further, row: Concreteness, expect: lower}
