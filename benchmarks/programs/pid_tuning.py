"""Control: tune a PID loop with anti-windup on plants with dead time, by coordinate search."""

from abc import ABC, abstractmethod
from collections import deque

import numpy as np


class Plant(ABC):
    @abstractmethod
    def derivative(self, x, u): ...

    def step(self, x, u, dt):
        k1 = self.derivative(x, u)
        k2 = self.derivative(x + dt * k1, u)
        return x + dt / 2 * (k1 + k2)


class Motor(Plant):
    A = np.array([[0.0, 1.0], [-2.0, -1.2]])
    B = np.array([0.0, 2.0])

    def derivative(self, x, u):
        return self.A @ x + self.B * u


class Tanks(Plant):
    def __init__(self, outflow):
        super().__init__()
        self.outflow = outflow

    def derivative(self, x, u):
        lower, upper = self.outflow * np.sqrt(np.maximum(x, 0))
        return np.array([upper - lower, u - upper])


class PID:
    def __init__(self, kp, ki, kd, limits=(-3, 3)):
        self.kp, self.ki, self.kd, self.limits = kp, ki, kd, limits
        self.integral = 0
        self.last = None

    def __call__(self, error, dt):
        slope = 0 if self.last is None else (error - self.last) / dt
        self.last = error
        raw = self.kp * error + self.ki * self.integral + self.kd * slope
        u = max(self.limits[0], min(self.limits[1], raw))
        if u == raw:
            self.integral += error * dt
        return u


def itae(plant, gains, steps, horizon=20.0):
    dt, pid, x, cost = horizon / steps, PID(**gains), np.zeros(2), 0
    delay = deque([0.0] * (steps // 50), maxlen=steps // 50)
    for k in range(steps):
        x = plant.step(x, delay[0], dt)
        delay.append(pid(1 - x[0], dt))
        cost += k * dt * abs(1 - x[0]) * dt
    return cost


def function(plants, steps):
    tuned = {}
    for plant in plants:
        gains = dict(kp=1.0, ki=0.3, kd=0.3)  # noqa: C408
        for name in list(gains) * 3:
            trials = [{**gains, name: gains[name] * f} for f in (0.7, 1.0, 1.4)]
            gains = min(trials, key=lambda g: itae(plant, g, steps))
        tuned[type(plant).__name__] = gains
    return tuned


def inputs(n):
    return [Motor(), Tanks(0.8)], n


SMALL, LARGE = 100, 1700
