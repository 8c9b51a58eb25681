cuda:
  12: { toolkit: 12.8.1, architectures: [sm_90], torch: [2.9, 2.10] }
  13: { toolkit: 13.0.2, architectures: [sm_90], torch: [2.11] }
