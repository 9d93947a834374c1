"""What Hydra and other RL libraries call our keys."""

_NAMES_OF = {
    "algo.lr": "learning_rate step_size",
    "algo.actor_lr": "actor_learning_rate policy_lr lr_actor pi_lr",
    "algo.critic_lr": "critic_learning_rate q_lr qf_lr lr_critic",
    "algo.gamma": "discount discount_factor",
    "algo.hidden": "net_arch policy_kwargs hidden_sizes hidden_size hidden_dims hidden_dim hidden_layers",
    "algo.activation": "activation_fn",
    "algo.batch_size": "train_batch_size minibatch_size",
    "algo.warmup_steps": "start_steps start_timesteps random_steps init_random_frames",
    "algo.train_every": "train_freq train_frequency update_every",
    "algo.updates_per_step": "gradient_steps utd_ratio utd replay_ratio",
    "algo.target_every": "target_update_interval target_network_frequency target_update_freq",
    "algo.actor_every": "policy_delay policy_freq policy_frequency",
    "algo.target_noise": "target_policy_noise policy_noise",
    "algo.target_noise_clip": "noise_clip",
    "algo.temperature": "ent_coef init_temperature",
    "algo.critics": "n_critics num_critics num_qs",
    "algo.exploration.start": "exploration_initial_eps start_e exploration_noise expl_noise action_noise",
    "algo.exploration.end": "exploration_final_eps end_e",
    "algo.exploration.decay_steps": "exploration_fraction",
    "buffer.capacity": "buffer_size replay_size replay_buffer_size memory_size max_size",
    "buffer.n_step": "n_steps nstep",
    "buffer.relabel_ratio": "n_sampled_goal",
    "buffer.strategy": "goal_selection_strategy",
    "total_steps": "total_timesteps n_timesteps max_timesteps num_timesteps total_frames num_steps",
    "eval.every": "eval_freq eval_frequency eval_interval eval_every",
    "eval.episodes": "n_eval_episodes num_eval_episodes eval_episodes",
    "env.id": "env_id env_name",
    "env.kwargs": "env_kwargs",
    "log.tensorboard": "tensorboard_log",
}
_KEY_OF = {name: key for key, names in _NAMES_OF.items() for name in names.split()}


def our_key(key: str) -> str | None:
    """The key that a user who wrote `key` probably means."""
    section, *rest = key.split(".")
    if rest == ["_target_"]:
        return "env.id" if section == "env" else f"{section}.class"
    if key == "_target_":
        return "algo.class"
    if section == "reward" and rest == ["learning_rate"]:
        return "reward.lr"
    return next((_KEY_OF[name] for name in (*rest[::-1], section) if name in _KEY_OF), None)


def pointer(key: str) -> str:
    """A sentence that leads from a foreign key to ours."""
    form = ", written my_module:MyClass" if key.endswith("_target_") else ""
    return f" In place of {key}, rlrun has {our_key(key)}{form}."
