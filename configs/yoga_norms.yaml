# Concrete words first, by human ratings.
base: yoga_vanilla
difficulty: norms
