"""Completion, by pressing Tab in each real shell."""

import os
import pty
import select
import shlex
import subprocess

import pytest

# Each shell, and what makes Ctrl-T print the line as it stands, between marks, and clear it.
SHELLS = {
    "bash": (
        ["bash", "--norc", "-i"],
        r"""show() { printf '\1%s\2' "$READLINE_LINE"; READLINE_LINE=; }; bind -x '"\C-t": show'""",
    ),
    "zsh": (
        ["zsh", "-f", "-i"],
        r"""autoload compinit; compinit -u -D; show() { printf '\1%s\2' "$BUFFER"; BUFFER=; }"""
        "; zle -N show; bindkey -e; bindkey '^T' show",
    ),
    "fish": (
        ["fish", "--no-config", "-i"],
        r"""function show; printf '\1%s\2' (commandline); commandline ''; end; bind \ct show""",
    ),
}

# What is typed, and the last word after Tab.
LINES = [
    ("sand", "sandbox"),
    ("secret set-c", "set-custom"),
    ("--home 'my home' policy allow n", "network"),
    ("allow network a.example:443 --pri", "--private"),
    ("deny network a.example --pri", "--pri"),
    ("sandbox set web --mode en", "enforce"),
    ("sandbox set web --mode=en", "--mode=enforce"),
    ("init ba", "balanced"),
    ("settings get timeouts.dr", "timeouts.drain"),
    ("settings set tls.inspect ne", "needed"),
    ("settings set upstream.ca_file tea", "team.yaml"),
    ("apply --dry-run tea", "team.yaml"),
    ("apply two", "two words.yaml"),
    ("check --batch=tea", "--batch=team.yaml"),
    ("sandbox rm tea", "tea"),
    ("frobnicate tea", "tea"),
    ("run --allow a.example -- policyct", "policyctl"),
    ("run -- cat tea", "team.yaml"),
]


def read_line_shown(terminal):
    seen = b""
    while not (b"\1" in seen and b"\2" in seen.partition(b"\1")[2]):
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 1)
    return seen.partition(b"\1")[2].partition(b"\2")[0].decode()


@pytest.fixture
def press_tab(programs, tmp_path):
    """Types each line in a shell, with Tab after it, and gives the last words."""
    user = tmp_path / "user"
    (user / ".local/share/fish/generated_completions").mkdir(parents=True)  # or fish makes them
    (user / "team.yaml").touch()
    (user / "two words.yaml").touch()
    environment = {"PATH": f"{programs}:/usr/bin:/bin", "HOME": str(user), "TERM": "xterm"}

    def press(shell, setup, lines):
        command, binding = SHELLS[shell]
        terminal, other_end = pty.openpty()
        process = subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=other_end, stdout=other_end, stderr=other_end,
            cwd=user, env=environment,
        )
        try:
            os.write(terminal, f"{binding}; {setup}; printf '\\1\\2'\n".encode())
            read_line_shown(terminal)
            words = []
            for line in lines:
                os.write(terminal, f"policyctl {line}\t\x14".encode())
                words.append(shlex.split(read_line_shown(terminal))[-1])
        finally:
            process.kill()
            process.wait()
            os.close(terminal)
            os.close(other_end)
        assert not (user / ".local/state/postern").exists() and not (user / "my home").exists()
        return words

    return press


@pytest.mark.parametrize(
    "shell, setup",
    [
        ("bash", "source <(policyctl completion bash)"),
        ("zsh", "source <(policyctl completion zsh)"),
        ("fish", "policyctl completion fish | source"),
        pytest.param(
            "zsh",
            "policyctl completion zsh >_policyctl; fpath+=($PWD); compinit -u -D",
            marks=pytest.mark.full,
        ),
        pytest.param(
            "bash",
            ". /usr/share/bash-completion/bash_completion; . <(policyctl completion bash)",
            marks=pytest.mark.full,
        ),
    ],
    ids=["bash", "zsh", "fish", "zsh-autoloaded", "bash-completion"],
)
def test_tab_completes_and_makes_no_home(press_tab, shell, setup):
    lines = [line for line, _ in LINES]
    assert list(zip(lines, press_tab(shell, setup, lines))) == LINES


def test_another_shell_is_refused(postern):
    assert "bash|zsh|fish" in postern.ctl("completion", "csh", status=2).stderr


def test_suggesting_needs_the_script(postern):
    result = postern.ctl("completion", "bash", "--suggest", stdin="sand", status=2)
    assert "for the completion script" in result.stderr
