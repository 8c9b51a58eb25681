cuda:
  12: { toolkit: 12.9.1, architectures: [sm_80, sm_90] }
  13: { toolkit: 13.5.1, architectures: [sm_80, sm_90] }
