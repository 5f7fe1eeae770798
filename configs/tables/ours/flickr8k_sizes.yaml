title: "Flickr8k: vanilla and concreteness by training size"
base: flickr8k_quick
sizes: [500, 1000, 2000]
demo_sizes: [40, 80, 160]
figures: [sizes]
claims:
  - {claim: Concreteness beats vanilla over the three sizes, row: Concreteness}
