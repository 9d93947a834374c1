@echo off
rem Sets up .venv if needed, then runs the first tier of tests. Arguments go to pytest.
setlocal
set "launcher=python"
where py >nul 2>nul && set "launcher=py"
%launcher% "%~dp0install.py" dev
if errorlevel 1 exit /b %errorlevel%
cd /d "%~dp0.."
.venv\Scripts\python.exe -m pytest -n auto --dist worksteal -m "not second_tier" %*
