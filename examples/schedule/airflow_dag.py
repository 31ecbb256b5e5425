"""Builds the sales cubes every night. The worker's environment holds CUBE_DATABASE_URL."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG("sales_cubes", schedule="30 2 * * *", start_date=datetime(2025, 1, 1, tzinfo=UTC), max_active_runs=1) as dag:
    BashOperator(
        task_id="cube_run",
        # With `exec`, the SIGTERM of a task that is cleared or timed out reaches cube itself.
        bash_command="exec cube run --project-dir /srv/sales --wait",
        retries=1,
        retry_delay=timedelta(minutes=10),
        execution_timeout=timedelta(hours=3),
    )
