# The decoder alone, as a language model.
base: yoga_vanilla
model: text
