id: HalfCheetah-v4
