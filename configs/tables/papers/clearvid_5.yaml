title: "CLearViD, Table 5: ablations on ActivityNet ae-test"
base: clearvid_4
split: test
figures: [effects]
rows:
  - {name: VLTinT, paper: [17.97, 36.56, 31.13, 14.50, 77.72, 4.75]}
  - {name: Noise, use: [noise], paper: [17.96, 36.76, 30.37, 14.71, 77.89, 5.59]}
  - {name: Dropout, use: [dropout], paper: [17.91, 36.58, 31.26, 14.65, 77.73, 5.23]}
  - {name: Mish, use: [mish], paper: [17.84, 36.60, 30.77, 14.64, 76.21, 6.10]}
  - {name: Noise + Mish, use: [noise, mish], paper: [17.95, 36.88, 31.37, 14.51, 76.32, 6.07]}
  - {name: Dropout + Mish, use: [dropout, mish], paper: [17.98, 36.96, 31.62, 14.58, 77.81, 5.26]}
  - {name: Noise + Dropout, use: [noise, dropout], paper: [17.84, 36.98, 32.18, 14.70, 78.09, 4.51]}
  - {name: CLearViD, use: [noise, dropout, mish], paper: [18.03, 36.67, 32.95, 14.62, 78.82, 4.01]}
