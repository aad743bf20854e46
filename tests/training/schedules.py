"""Ways to make each scheduler, for an optimiser `o` of two groups."""

SCHEDULES = [
    "LambdaLR(o, lambda step: 1 / (1 + step))",
    "LambdaLR(o, [lambda step: 0.9**step, lambda step: step // 3])",
    "StepLR(o, 3)",
    "StepLR(o, 1, gamma=0.7)",
    "MultiStepLR(o, [9, 0, 2, 2], gamma=0.5)",
    "ExponentialLR(o, 0.8)",
    "ConstantLR(o)",
    "ConstantLR(o, 0.5, total_iters=9)",
    "LinearLR(o)",
    "LinearLR(o, 1.0, 0.0, total_iters=11)",
    "CosineAnnealingLR(o, 5)",
    "CosineAnnealingLR(o, 30, eta_min=0.01)",
    "CosineAnnealingWarmRestarts(o, 4)",
    "CosineAnnealingWarmRestarts(o, 2, T_mult=2, eta_min=0.01)",
    "OneCycleLR(o, 2.0, total_steps=20, base_momentum=[0.1, 0.2])",
    "OneCycleLR(o, [2.0, 1.0], epochs=3, steps_per_epoch=7, three_phase=True)",
    "OneCycleLR(o, 1.0, 25, pct_start=0.5, anneal_strategy='linear', cycle_momentum=False)",
    "SequentialLR(o, [LinearLR(o, 0.1, total_iters=4), CosineAnnealingLR(o, 12)], [4])",
    "SequentialLR(o, [ConstantLR(o), StepLR(o, 2), CosineAnnealingWarmRestarts(o, 3)], [3, 9])",
    "SequentialLR(o, [ConstantLR(o), LinearLR(o), LambdaLR(o, lambda step: step / 9)], [0, 8])",
    "ReduceLROnPlateau(o, patience=1)",
    "ReduceLROnPlateau(o, 'max', 0.5, 0, 0.3, 'abs', cooldown=2, min_lr=[0.1, 0.01])",
    "ReduceLROnPlateau(o, 'max', patience=2, threshold=0.2, eps=0.01)",
]


def advance(schedule, step):
    schedule.optimizer.step()
    if type(schedule).__name__ == "ReduceLROnPlateau":
        schedule.step(1 + (step - 6) ** 2 % 7)
    else:
        schedule.step()
