# Concrete words first, with concreteness learned from the vanilla model's scene vectors.
base: yoga_vanilla
difficulty: concreteness
