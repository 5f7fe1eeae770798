# A starting point for videos of your own, sized for a CPU. Give the dataset with data=DIR.
base: charades_vltint
data: data/manifest
min_count: 1
epochs: 30
