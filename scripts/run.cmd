@echo off
rem Sets up .venv if needed, then runs rlrun with these arguments.
setlocal
set "launcher=python"
where py >nul 2>nul && set "launcher=py"
%launcher% "%~dp0install.py"
if errorlevel 1 exit /b %errorlevel%
"%~dp0..\.venv\Scripts\python.exe" -P -m rl_runner %*
