"""Rounds to bfloat16 and casts back."""


class ModelNew(Model):
    def forward(self, x):
        return self.once(x.bfloat16().float()).bfloat16().float()
