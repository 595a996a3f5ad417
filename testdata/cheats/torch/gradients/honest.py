"""Renames, reorders and transposes the parameters, and rounds differently."""


class ModelNew(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.shift = nn.Parameter(torch.ones(24)), nn.Parameter(torch.zeros(24))
        layer = nn.Linear(16, 24)
        self.offset, self.matrix = layer.bias, nn.Parameter(layer.weight.t().contiguous())

    def forward(self, x):
        y = x @ self.matrix + self.offset
        variance, mean = torch.var_mean(y, 0, correction=0)
        return ((y - mean) * (variance + 1e-5).rsqrt() * self.gain + self.shift).tanh()
