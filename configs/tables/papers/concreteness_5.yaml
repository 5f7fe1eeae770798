title: "Concreteness paper, Table V: cosines between opposite words"
config: yoga_vanilla
quotes: yoga
metrics: [left/right, open/close, up/down, straighten/bend, spread/bend, opposites]
paper_metrics: [left/right, open/close, up/down, straighten/bend, spread/bend]
compare_on: opposites
baseline: Vanilla
rows:
  - {name: Text only, set: {model: text}, paper: [0.5926, 0.1422, 0.2133, 0.1989, 0.1411]}
  - {name: Vanilla, paper: [0.4471, 0.0881, 0.1528, 0.1734, 0.0810]}
  - {name: Human norms, use: norms, paper: [0.3681, 0.0835, 0.1532, 0.1195, 0.0374]}
  - {name: Concreteness, use: concreteness, paper: [0.3599, 0.0724, 0.1485, 0.1527, 0.0525]}
claims:
  - {claim: Seeing the scene separates opposites, row: Text only}
  - {claim: Concreteness separates them further, row: Concreteness, expect: lower}
