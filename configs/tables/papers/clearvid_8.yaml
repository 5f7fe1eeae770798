title: "CLearViD, Table 8: scheduled and fixed noise on ActivityNet ae-test"
base: clearvid_7
split: test
rows:
  - name: Scheduled
    use: noise
    paper: [18.03, 36.67, 32.95, 14.62, 78.82, 4.01]
    paper_note: The paper prints its full model here. This row is noise alone, which its Table 5 puts at CIDEr 30.37.
  - {name: Fixed 0.1, use: fixed_noise, set: {noise_max: 0.1}, paper: [16.89, 36.54, 29.55, 14.04, 65.14, 7.84]}
  - {name: Fixed 0.2, use: fixed_noise, set: {noise_max: 0.2}, paper: [16.11, 35.68, 24.61, 12.41, 63.79, 10.37]}
  - {name: Fixed 0.3, use: fixed_noise, set: {noise_max: 0.3}, paper: [16.22, 35.89, 24.34, 12.57, 63.90, 10.47]}
  - {name: Fixed 0.4, use: fixed_noise, set: {noise_max: 0.4}, paper: [15.85, 35.87, 24.99, 12.71, 63.88, 10.56]}
  - {name: Fixed 0.5, use: fixed_noise, set: {noise_max: 0.5}, paper: [15.74, 35.92, 24.58, 12.79, 63.98, 10.64]}
