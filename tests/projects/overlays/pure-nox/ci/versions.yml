cuda:
  13: { toolkit: 13.5.1 }
  14: { toolkit: 14.0.0 }
