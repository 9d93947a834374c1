id: HumanoidStandup-v5
