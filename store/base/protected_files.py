"""Names the files through which a write could run code, or lift an agent's own limits.

Clients ask the user before their own tools touch these, so casgate must not be the way round.
"""

import re
from functools import lru_cache

# A `*` stands for any part of one name, and a folder counts with all that is in it.
IN_PROJECTS = """
.mcp.json .envrc .husky opencode.json opencode.jsonc
.claude/settings*.json .claude/hooks .claude/plugins
.codex/*config.toml .codex/hooks.json .codex/hooks .codex/rules
.gemini/settings.json .gemini/trustedFolders.json .gemini/hooks .gemini/policies .gemini/extensions
.cursor/mcp.json .cursor/hooks.json .cursor/hooks .cursor/cli*.json .cursor/permissions.json
.vscode/mcp.json .vscode/settings.json .vscode/tasks.json .github/hooks
.opencode/plugin* .opencode/tool* .pi/*.json .pi/extensions
.windsurf/hooks.json .roo/mcp.json .kiro/settings .kiro/hooks .zed/settings.json
""".split()  # noqa: SIM905
IN_HOMES = """
.ssh .claude.json .copilot/*config.json .copilot/hooks .codeium/windsurf/mcp_config.json
.bashrc .bashrc.d .bash_profile .bash_login .bash_logout .bash_aliases .profile
.zshrc .zshenv .zprofile .zlogin .zlogout .kshrc .cshrc .tcshrc .login
.xprofile .xinitrc .xsessionrc .pam_environment .direnvrc .gitconfig
.config/fish .config/direnv .config/git/config .config/autostart .config/systemd/user
.config/opencode/plugin* .config/opencode/tool* .pi/agent/*.json .pi/agent/extensions
.config/environment.d .config/zed/settings.json Library/LaunchAgents
""".split()  # noqa: SIM905
_ELSEWHERE = (
    "claude_desktop_config.json",
    "cline_mcp_settings.json",
    "claude*code/managed-*",
    "Code*/User/mcp.json",
    "Code*/User/settings.json",
    "Cursor/User/settings.json",
    "*.code-workspace",
    "*PowerShell/*profile.ps1",
    "Start Menu/Programs/Startup",
)
_ANY = "|".join(
    re.escape(each).replace(r"\*", "[^/]*") for each in (*IN_PROJECTS, *IN_HOMES, *_ELSEWHERE)
)


@lru_cache(1024)
def has_protected_name(path: str) -> bool:
    return _compiled().search(path + "/") is not None


@lru_cache(1)
def _compiled() -> re.Pattern[str]:
    return re.compile(f"/({_ANY})/", re.IGNORECASE)
