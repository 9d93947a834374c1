id: Swimmer-v4
