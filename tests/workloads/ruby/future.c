/* Makes a program look like a Ruby of a version that is not known. */
const int ruby_api_version[] = { 9, 9, 0 };

int ruby_run_node(void);

int ruby_run_node(void)
{
	return 0;
}
