id: HumanoidStandup-v4
