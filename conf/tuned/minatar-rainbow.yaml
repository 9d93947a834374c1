# Obando-Ceron and Castro (2021).
match: {algo: [rainbow], env: [MinAtar/*]}
algo: {lr: 1.0e-4, hidden: []}
network:
  auto: {padding: 1}
  minatar: {padding: 1}
